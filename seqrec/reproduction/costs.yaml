# Microseconds for a training event in one epoch, without the part that cost.py works out from the sizes.
# One core of an AMD EPYC, on a synthetic log: OMP_NUM_THREADS=1 make bench ARGS=costs
ranking:
  bert4rec: 26
  best: 44
  bpr: 10
  bsarec: 126
  caser: 32
  cl4srec: 36
  coserec: 39
  duorec: 46
  eals: 41
  esasrec: 23
  fenrec: 49
  gru4rec: 21
  hstu: 31
  iclrec: 45
  icsrec: 55
  llmesr: 45
  lrd: 70
  neumf: 10
  popular: 6
  recentpopular: 6
  repeat: 7
  rum: 13
  s2pnm: 34
  s2pnmpaper: 128
  s3rec: 28
  sasrec: 28
  sasrecbce: 28
  shan: 17
  svdpp: 11
  transitions: 17
  ufrec: 41
  ufrecpaper: 145
rating:
  autorec: 2
  biasedmf: 4
  cfnade: 3
  gloma: 7
  mrma: 3
  rrn: 8
  s2pnm: 17
  s2pnmpaper: 197
  svdpp: 1
  timesvdpp: 3
