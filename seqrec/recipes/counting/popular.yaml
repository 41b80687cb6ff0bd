# The items with the most training events, for everyone.
model:
  kind: popular
