"""GEMM libraries behind one protocol. Only this package imports a vendor's."""
