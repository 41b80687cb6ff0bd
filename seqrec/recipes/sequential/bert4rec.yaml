# A bidirectional Transformer that fills in hidden items.
model: {kind: bert4rec, dropout: 0.2}
objectives:
  cloze: {mask: 0.3, last: 1, shorten: 0.8}
train: {patience: 20, learning_rate: 0.002, table_rate: 2}
