"""What an operator is, and how one is named, called and given kernels. None is defined here."""
