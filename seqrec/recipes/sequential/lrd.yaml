# Attention from each candidate to the history, under known and latent relations between items.
model: {kind: lrd, recent: 10, user_weight: 0.02, dropout: 0.3}
objectives:
  sampled: {loss: softmax, negatives: 24, unseen: false}
  relations: {latent: 1}
train: {validation_users: 1000, patience: 6, weight_decay: 0.6, average: 0.3}
