# SASRec's network with UFRec's two future losses, and training that is tuned for them.
extends: sasrec
model: {dropout: 0.3}
objectives:
  future: {temperature: 5}
train: {learning_rate: 0.003, epsilon: 5.0e-5, average: 0.3, patience: 6, negatives: 1024}
adapt: [train.patience, train.weight_decay, train.softmax, train.updates]
