"""TensileLite's selection library."""
