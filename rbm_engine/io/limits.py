"""How large a user's file may be. Each default is above real use."""

from pydantic import BaseModel, Field

from rbm_engine.errors import LimitError

MEBIBYTE = 2**20


class Limits(BaseModel):
    max_body_bytes: int = Field(512 * MEBIBYTE, gt=0, description="Size of a request's body")
    max_json_bytes: int = Field(256 * MEBIBYTE, gt=0, description="Size of a JSON body or reply")
    max_json_values: int = Field(2_000, gt=0, description="Values in JSON, other than images and weights")
    max_json_depth: int = Field(32, gt=0, le=64, description="Nesting of JSON")
    max_decompressed_bytes: int = Field(2048 * MEBIBYTE, gt=0, description="Size of a file once unpacked")
    max_compression_ratio: int = Field(500, gt=0, description="How many times a large file may grow unpacked")
    max_array_values: int = Field(200_000_000, gt=0, description="Numbers in an array, sent or returned")
    max_picture_pixels: int = Field(64_000_000, gt=0, description="Pixels in one picture")
    max_archive_files: int = Field(200_000, gt=0, description="Files in a zip, or arrays in one file")
    max_classes: int = Field(1_000, gt=0, description="Classes in a data set")
    max_batch_images: int = Field(200_000, gt=0, description="Images in one request, as numbers")
    max_generated_images: int = Field(2_000, gt=0, description="Images sampled or inpainted in one request")

    def check(self, setting: str, found: float, what: str) -> None:
        """Refuse `found` if it is past the limit called `setting`. `what` names the quantity."""
        limit = getattr(self, setting)
        if found > limit:
            raise LimitError(
                f"{what} is {found:,.0f}, over the limit of {limit:,.0f}. "
                f"Ask for less, or raise RBM_{setting.upper()}."
            )
