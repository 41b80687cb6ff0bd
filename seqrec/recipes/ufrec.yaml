# The same network, with UFRec's two future losses.
extends: sasrec
objectives:
  future: {}
