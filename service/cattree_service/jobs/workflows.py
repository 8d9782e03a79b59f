"""Each kind of job's name in DBOS. Queued jobs carry it, so changing one strands them."""

TRAIN = "train"
SCORE = "score"
