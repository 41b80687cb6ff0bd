# A Transformer whose blocks mix attention with a Fourier filter. Each prefix has a pass of its own.
model: {kind: bsarec, heads: 1}
objectives:
  next_item: {}
train: {patience: 4}
