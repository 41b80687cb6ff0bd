# A causal Transformer with softmax loss on the next item.
model:
  kind: transformer
objectives:
  next_item: {}
