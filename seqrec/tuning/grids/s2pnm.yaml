# The S2PNM paper's three studies, each with the other sizes left as they are.
- model.atoms: [64, 128, 256, 512, 1024]
- model.gru: [32, 64, 128, 256, 512]
- model.dim: [50, 100, 200, 250, 300]
