# S2PNM with its paper's sizes and batches. The paper gives no rate or penalties, so those are ours.
extends: s2pnm
model: {dim: 300, gru: 256, dropout: 0.02}
train: {epochs: 20, patience: 20, batch_targets: 1, learning_rate: 0.001, average: 0}
rating:
  model: {atoms: 1000}
  train: {batch_users: 16}
ranking:
  model: {atoms: 5000}
  train: {batch_users: 128}
