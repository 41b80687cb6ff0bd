"""The experiments of the UFRec and S2PNM papers, beside their published figures."""
