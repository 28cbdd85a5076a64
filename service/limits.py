"""How much one request may ask for. Each limit is a setting, above real use."""

from pydantic import BaseModel, Field

from service.errors import LimitError

MEBIBYTE = 2**20


class Limits(BaseModel):
    max_body_bytes: int = Field(512 * MEBIBYTE, gt=0, description="Size of a request's body")
    max_json_bytes: int = Field(256 * MEBIBYTE, gt=0, description="Size of a JSON body or reply")
    max_json_values: int = Field(2_000, gt=0, description="Values in JSON, other than images and weights")
    max_json_depth: int = Field(32, gt=0, le=64, description="Nesting of JSON")
    max_decompressed_bytes: int = Field(2048 * MEBIBYTE, gt=0, description="Size of a file once unpacked")
    max_compression_ratio: int = Field(500, gt=0, description="How many times a large file may grow unpacked")
    max_read_seconds: int = Field(120, gt=0, description="Time that reading one upload may take")
    max_array_values: int = Field(200_000_000, gt=0, description="Numbers in an array, sent or returned")
    max_picture_pixels: int = Field(64_000_000, gt=0, description="Pixels in one picture")
    max_archive_files: int = Field(200_000, gt=0, description="Files in a zip, or arrays in one file")
    max_classes: int = Field(1_000, gt=0, description="Classes in a data set")
    max_batch_images: int = Field(200_000, gt=0, description="Images in one request, as numbers")
    max_batch_pictures: int = Field(1_000, gt=0, description="Pictures in one request")
    max_generated_images: int = Field(2_000, gt=0, description="Images sampled or inpainted in one request")
    max_exact_units: int = Field(30, ge=0, le=50, description="Units in the smaller layer, for exact log Z")
    max_job_cost: int = Field(10**14, gt=0, description="Multiply-adds in one job, with its memory priced in")
    max_queued_jobs: int = Field(1_000, gt=0, description="Jobs waiting for a worker")
    max_concurrent_requests: int = Field(1_000, gt=0, description="Requests in progress in one API process")
    max_pending_bytes: int = Field(1024 * MEBIBYTE, gt=0, description="Total size of their bodies")

    def check(self, setting: str, found: float, what: str) -> None:
        """Refuse `found` if it is past the limit called `setting`. `what` names the quantity."""
        limit = getattr(self, setting)
        if found > limit:
            raise LimitError(
                f"{what} is {found:,.0f}, over the limit of {limit:,.0f}. "
                f"Ask for less, or raise RBM_{setting.upper()}."
            )

    def check_reply(self, numbers: int) -> None:
        self.check("max_array_values", numbers, "The count of numbers in the reply")
