# The items with the most users, for everyone.
model:
  kind: popular
