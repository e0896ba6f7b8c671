# The default run: a small demonstration that suits any machine. README.md beside this file explains each key.
backend: auto
problems:
  - {m: [64, 200, 512, 768], n: [4, 50, 192], k: [64, 160, 320, 500]}
