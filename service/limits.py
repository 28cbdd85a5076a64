"""How much one request may ask for. Each limit is a setting, above real use."""

from pydantic import BaseModel, Field

from service.errors import LimitError

MEBIBYTE = 2**20


class Limits(BaseModel):
    max_body_bytes: int = Field(512 * MEBIBYTE, gt=0, description="Size of a request's body")
    max_decompressed_bytes: int = Field(2048 * MEBIBYTE, gt=0, description="Size of a file once unpacked")
    max_array_values: int = Field(200_000_000, gt=0, description="Numbers in an uploaded array or table")
    max_picture_pixels: int = Field(64_000_000, gt=0, description="Pixels in one picture")
    max_archive_files: int = Field(200_000, gt=0, description="Files in a zip, or arrays in one file")
    max_classes: int = Field(1_000, gt=0, description="Classes in a data set")

    def check(self, setting: str, found: float, what: str) -> None:
        """Refuse `found` if it is past the limit called `setting`. `what` names the quantity."""
        limit = getattr(self, setting)
        if found > limit:
            raise LimitError(
                f"{what} is {found:,.0f}, over the limit of {limit:,.0f}. "
                f"Ask for less, or raise RBM_{setting.upper()}."
            )
