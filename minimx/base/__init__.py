"""What every layer shares: errors, dtypes, attribute parsing, caches and files."""

import numpy as np

from .errors import MXNetError

__all__ = ["MXNetError", "integer_types", "mx_real_t", "numeric_types", "string_types"]

string_types = (str,)
integer_types = (int, np.integer)
numeric_types = (float, int, np.generic)
mx_real_t = np.float32
