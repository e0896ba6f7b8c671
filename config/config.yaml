# The default run: a small demonstration that suits any machine. README.md beside this file explains each key.
backend: auto
problems:
  - {m: [40, 200, 768], n: [1, 4, 16, 192], k: [64, 160, 320, 500]}
