"""Find themes in a CSV of reviews: python reviews.py reviews.csv COLUMN "a query" """

import sys

import firth

path, column, query = sys.argv[1:]
model = firth.Spherical(path, column=column, phrases=True, previews=True)

for cluster in model.clusters(8, topn=6):
    print(f"{len(cluster.members):5} reviews:", *(word for word, _ in cluster.words))

print(f"\nNearest to {query!r}:")
for row, cosine in model.similar_documents(text=query, topn=3):
    print(f"{cosine:.2f}  row {row}: {model.previews[row]!r}")
