# The S2PNM paper's RMSE on Netflix. These come from a third party's summary of its Table III, which we have not
# seen. The paper's own text agrees for GLOMA and RRN, but has 0.89150 for MRMA, and a gain of 0.43% over CF-NADE.
second_hand: true
scope: frozen
tables:
  comparison:
    metrics: [rmse]
    netflix:
      S2PNM: [0.87322]
      CF-NADE: [0.88876]
      RRN: [0.89014]
      MRMA: [0.89210]
      SVD++: [0.89267]
      GLOMA: [0.89326]
      TimeSVD++: [0.90762]
      I-AutoRec: [0.92185]
