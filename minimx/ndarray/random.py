"""`mx.nd.random`: random samples."""
