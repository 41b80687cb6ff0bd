# Everything: filter the log, tune for at most two hours, test the winner, refit it on all events,
# and write every user's top 20.
log: ${SEQREC_STORAGE}/logs/events.csv
out: ${SEQREC_STORAGE}/runs/pipeline
min_user_events: 3
model: ufrec
grid:
  model.dim: [64, 128]
  model.dropout: [0.2, 0.3, 0.5]
  train.learning_rate: [0.003, 0.006]
  objectives.future.horizon: [2, 3]
search: asha
time_budget: 2h
k: 20
workers: 1
gpus_per_worker: 1
cpus_per_worker: 3
