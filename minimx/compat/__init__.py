"""What only programs that were written for MXNet need."""
