"""What a caller may state about a file that leaves it in doubt."""

from typing import Literal

from pydantic import BaseModel, Field


class TableOptions(BaseModel, frozen=True, extra="forbid"):
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, where the table leaves it in doubt."
    )
    delimiter: Literal[",", ";", "|", "tab", "space", "none"] | None = Field(
        None, description="What parts the cells of a line; `none` for a single column."
    )
    encoding: str | None = Field(
        None, max_length=40, description="The text's encoding, such as `windows-1250`."
    )
    sheet: str | None = Field(
        None, description="A workbook's sheet; if omitted, the first that has the columns."
    )
    totals: Literal["skip", "keep"] | None = Field(
        None, description="What to do with rows that sum up others; if omitted, they are refused."
    )
