# Attention from each candidate to the history, under known and latent relations between items.
model: {kind: lrd, recent: 10, user_weight: 0.05, dropout: 0.3}
objectives:
  sampled: {loss: softmax, negatives: 4, unseen: false}
  relations: {}
train: {validation_users: 1000, patience: 6}
