# A GRU, with softmax loss on the next item.
model: {kind: gru4rec}
objectives:
  next_item: {}
