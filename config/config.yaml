# The default run: a small demonstration that suits any machine. README.md beside this file explains each key.
backend: auto
problems:
  - {m: [64, 200, 512, 1024], n: [4, 50, 256], k: [96, 512]}
  - {m: [96, 256, 500, 768], n: [1, 16, 160], k: [256, 1000], trans_a: T}
