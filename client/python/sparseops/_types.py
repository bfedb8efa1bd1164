"""Type aliases that the package's signatures share."""

import os
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
FilePath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Missing: TypeAlias = Literal["initial", "zeros", "error"]
Key: TypeAlias = int | str | bytes
Pooling: TypeAlias = Literal["sum", "mean", "sqrtn", "max"]
# One for all of a call's tables, or one for each. `...` stands for the table's default.
Poolings: TypeAlias = str | EllipsisType | Sequence[str | EllipsisType]
PaddingKey: TypeAlias = Key | EllipsisType | Sequence[Key | EllipsisType | None] | None
