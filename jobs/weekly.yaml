# Submit this every week, on the log as it has grown. It starts from the published model, judges the new
# one against it on fresh events, and publishes it if it is better. Serve from `out`.
command: retrain
log: ${SEQREC_STORAGE}/logs/events.csv
out: ${SEQREC_STORAGE}/published/shop
gate: better
keep: 5
workers: 1
gpus_per_worker: 1
cpus_per_worker: 3
