"""From a shop's event log to recommendations, tested on the latest events."""

import numpy as np

import firth

# A synthetic shop: 50 categories of 20 products. A visitor's 6 events are in one category, except for 20% noise.
rng = np.random.default_rng(0)
visitors = np.arange(120_000) // 6
categories = rng.integers(50, size=20_000)[visitors]
products = 1000 + 20 * categories + rng.integers(20, size=len(visitors))
is_noise = rng.random(len(visitors)) < 0.2
products = np.where(is_noise, rng.integers(1000, 2000, len(visitors)), products)
log = np.rec.fromarrays([visitors, np.arange(len(visitors)), products], names="visitor,time,product")

report = firth.evaluate_recommendations(log, column="product", group_by="visitor", order_by="time", topn=20, seed=1)
for method, score in report.scores.items():
    print(f"{method}: the next product was among 20 suggestions in {score.hit_rate.mean:.0%} of cases")
print(report.model.recommend([1003, 1007], topn=3))
