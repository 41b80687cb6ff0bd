# A history's own last items, then the popular ones.
model: {kind: repeat}
