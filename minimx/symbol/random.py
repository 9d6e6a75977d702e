"""`mx.sym.random`: random samples."""
