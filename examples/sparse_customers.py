"""Trains a propensity model in PyTorch, and scores sparse customer rows from Parquet with it.

python examples/sparse_customers.py NEW_FOLDER

The customers are made up. Each has bought 40 of 200,000 products, some from one favourite category.
"""

import sys
from pathlib import Path

import torch
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import sparkdeep

PRODUCTS, CATEGORIES, POPULAR = 200_000, 8, 50


def write_customers(spark: SparkSession, path: str) -> None:
    popular = f"id % {CATEGORIES} * {POPULAR} + pmod(hash(id, i), {POPULAR})"
    product = f"int(if(i <= 10, {popular}, pmod(hash(id, i), {PRODUCTS})))"
    products = f"array_distinct(transform(sequence(1, 40), i -> {product}))"
    spark.range(20_000).selectExpr(
        "id",
        f"id % {CATEGORIES} AS favourite",
        f"map_from_entries(transform({products}, p -> (p, 1F))) AS bought",
    ).write.parquet(path)


def train(baskets: list[dict[int, float]], favourites: list[int]) -> torch.nn.Module:
    places = [(row, product) for row, basket in enumerate(baskets) for product in basket]
    rows = torch.sparse_coo_tensor(
        torch.tensor(places).T, torch.ones(len(places)), (len(baskets), PRODUCTS)
    )
    net = torch.nn.Sequential(
        torch.nn.Linear(PRODUCTS, 16), torch.nn.ReLU(), torch.nn.Linear(16, CATEGORIES)
    )
    optimizer = torch.optim.Adam(net.parameters(), lr=0.02)
    for _ in range(30):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(rows), torch.tensor(favourites)).backward()
        optimizer.step()
    return net.append(torch.nn.Softmax(dim=1))


def main(folder: str) -> None:
    spark, work = SparkSession.builder.getOrCreate(), Path(folder)
    write_customers(spark, str(work / "customers"))
    customers = spark.read.parquet(str(work / "customers"))
    known = customers.where("id < 2000").collect()
    net = train([row.bought for row in known], [row.favourite for row in known])

    # The network takes dense rows. Its folder also gets a graph that takes sparse ones.
    sparkdeep.convert(net, work / "model", example_inputs=torch.zeros(1, PRODUCTS))
    propensity = sparkdeep.Predictor(work / "model")
    scored = customers.where("id >= 2000").withColumn("scores", propensity("bought"))
    right = F.expr("int(scores[favourite] = array_max(scores))")
    (share,) = scored.select(F.avg(right)).collect()[0]
    print(f"The best score is the favourite category's for {share:.1%} of the other customers.")


if __name__ == "__main__":
    main(sys.argv[1])
