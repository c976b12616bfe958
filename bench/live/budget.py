"""Whether a pipeline keeps to a --budget of half of what it costs without one."""

from bench.dollars import monthly_bill, prices
from bench.live.deployment import Servers, deploy
from bench.live.rounds import Rounds
from bench.live.sources import Shop
from bench.measure import say
from bench.report import Figures


def bill_of(shared: Servers, quick: bool, *options: str) -> Figures:
    """The bill a month once the pipeline has settled, over a whole number of rounds of commits."""
    table_count, settle_s, measured_s = (3, 3, 5) if quick else (10, 30, 60)
    shop = Shop(shared, table_count, 10_000)
    with deploy(shared) as deployment, shop.load(transactions_per_s=10):
        writer = deployment.mirror(shop.url, table_count, "--freshness=1s", *options)
        rounds = Rounds(deployment, shop.busy[0])
        rounds.wait(seconds=settle_s)
        with deployment.metered(writer) as usage:
            count = rounds.wait(seconds=measured_s)
        deployment.stop(writer)
    return monthly_bill(usage, prices()) | {"s a round": usage["seconds"] / count}


def run(shared: Servers, quick: bool) -> Figures:
    say("without a budget")
    unconstrained = bill_of(shared, quick)
    budget = round(unconstrained["total"] / 2, 2)
    say(f"with a budget of ${budget}")
    constrained = bill_of(shared, quick, f"--budget={budget}")
    return {
        "grids": {"$ a month at --freshness 1s": {"no budget": unconstrained, f"--budget {budget}": constrained}},
        "ratios": {"distance of the bill from the budget, %": (100 * abs(constrained["total"] / budget - 1), 15)},
    }
