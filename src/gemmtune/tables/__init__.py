"""Selection tables fitted from timings, and their scores on unseen sizes."""
