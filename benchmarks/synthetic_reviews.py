"""Writes data/synthetic_reviews.csv, from sentences that a language model wrote.

Three effects are planted: queues at Northgate, late deliveries in June, and what refunds do to
the rating. All else is chance.
"""
# ruff: noqa: E501

import csv
import random
import re
from datetime import date, timedelta

from toolkit.files import bundled

ROWS = 600
STORES = ["High Street", "Northgate", "Old Town", "Riverside"]
PRODUCTS = ["kettle", "toaster", "desk lamp", "blender", "radio", "fan", "iron", "coffee maker"]

# For each theme: how common it is, what it does to the rating, and ways to say it.
# [a|b] is a choice, and @ is the product.
THEMES = {
    "late delivery": (
        0.13,
        -1.0,
        """Delivery was promised for [Monday|Tuesday|Friday] and [came|turned up] [three|four|six] days late.
        [Waited|Stayed] in all [day|morning|afternoon] for a courier who never [came|showed up].
        The delivery date [slipped|was pushed back] [twice|three times|by a week] without a word.
        [Paid for|Chose] next-day delivery and it took [five days|over a week|nine days].
        My [order|parcel] arrived [late|a week late|too late for the birthday].
        [Very slow|Painfully slow|Late] delivery[|, again|, and no tracking].
        Tracking said out for delivery for [two|three|four] days [running|in a row].
        The [driver|courier] missed the delivery slot by [hours|a whole day].
        Still waiting for delivery after [ten days|two weeks|a fortnight].
        Shipping took [far|much|a lot] longer than the [two|three] days [quoted|promised].
        Why offer a delivery time if the van [never keeps to it|comes days later]?
        The @ was delivered [eight|twelve] days after I ordered it.
        Took a day off for the delivery, then got a text to say it was delayed.
        The parcel sat at the depot for [a week|six days] before anyone delivered it.
        Express shipping was anything but: [it came|it arrived] the following [week|month].
        Delivery delayed, then delayed again.""",
    ),
    "queues": (
        0.08,
        -0.6,
        """[Queued|Stood in line] for [twenty minutes|half an hour|ages] to pay.
        Only [one till|two tills] open and the queue [reached the door|went round the aisle].
        The checkout queue [barely moved|was endless|took my whole lunch break].
        [Long|Huge|Ridiculous] queues at the tills [on Saturday|after work|even on a weekday].
        Please open more [tills|checkouts] when the [line|queue] is that long.
        The self-checkouts were [shut|all down], so everyone joined one [long queue|line].
        [Ten|A dozen|Fifteen] people ahead of me in the queue and a single cashier.
        Nearly [walked out|gave up|put it back] because of the wait at the [till|checkout].
        Five minutes to choose, [twenty-five|thirty|forty] in the queue.
        There is [always|usually] a [slow|long] line at the checkout here.
        Dreadful queue, and no one thought to open another till.
        Allow plenty of time, because the line to pay [crawls|is very slow].
        Spent longer queuing than shopping.
        By lunchtime the queue at the counter is [silly|out of hand].""",
    ),
    "refunds": (
        0.12,
        -2.0,
        """[Sent it back|Returned it] [three weeks|a month] ago and still no refund.
        They refused [a refund|my money back] [although I had the receipt|and offered a voucher].
        Getting a refund took [four emails|five phone calls|six weeks].
        The refund was [short by the postage|for the wrong amount|less than I paid].
        I was promised my money back within [five|seven] days and [nothing came|am still chasing].
        Returning the @ for a refund was [a nightmare|a real fight|needlessly hard].
        I asked for a refund and got store credit [that I do not want|instead].
        Nobody can tell me [where my refund is|when I will be refunded].
        The returns policy says full refund, but they [kept a fee|would not honour it].
        [Had to|Ended up having to] go to my bank to get the refund.
        Cancelled the order, yet the money has not been refunded.
        Every time I ask about my refund I am told it is being processed.
        Only [half|part] of the refund has reached my account.
        Good luck getting your money back from them.""",
    ),
    "helpful staff": (
        0.27,
        1.0,
        """The staff were [friendly and helpful|so welcoming|patient and kind|really knowledgeable].
        A [lovely|cheerful|very helpful] assistant [talked me through the options|answered every question].
        [Great|Honest|Excellent] advice from the staff, [with no hard sell|and no pressure to buy].
        The assistant [took the time|went out of their way] to help me choose.
        [Polite|Friendly|Attentive] staff who [know their stock|seem to enjoy the job|actually listen].
        Thanks to the team on the shop floor for being so [helpful|patient with me].
        [Warm|Friendly|First-class] service from [everyone I spoke to|the people in store].
        One of the staff [showed me how it works|carried it out for me], which was kind.
        I was greeted with a smile and [helped straight away|well looked after].
        The [manager|sales assistant] could not have been more helpful.
        Nice people working here, and nothing was too much trouble.
        Asked a silly question and the staff answered it with real patience.
        The staff are the reason I keep coming back.
        Customer service was [excellent|spot on] from start to finish.""",
    ),
    "good value": (
        0.22,
        0.7,
        """[Good|Great|Excellent] value for [money|the price].
        [Cheaper|A better price] than [anywhere else I looked|the big chains|I found elsewhere].
        Got it [half price|at a big discount|for a third off] in the sale.
        A [real|proper|genuine] bargain [at that price|for what you get].
        The prices are [fair|very reasonable|hard to beat].
        Worth every penny[|, and it was not expensive| at this price].
        They matched a lower price, which saved me [a fair bit|ten pounds].
        [Affordable|Inexpensive], and as good as ones that cost [twice as much|far more].
        You [will not|won't] find a better @ for the money.
        [Pleased|Delighted|Surprised] at how little it cost.
        Came in well under my budget.
        You get a lot for [the money|such a low price].
        Low prices, and the multi-buy offer made it cheaper still.
        I shopped around and this was the best deal.""",
    ),
    "stopped working": (
        0.13,
        -1.2,
        """The @ stopped working after [a week|two days|a month|three uses].
        It [broke|died|packed up] [within a fortnight|the second time I used it].
        [Will not|Won't] switch on any more, and it is [barely|only] [a month|three weeks] old.
        The [power button|switch|dial] [broke|failed|snapped off] almost at once.
        Faulty from the start: it [cuts out|turns itself off] [every few minutes|at random].
        This is the second one that has [stopped working|broken down|failed] on me.
        Worked for [a few days|one weekend], then a burning smell and it was dead.
        [Flimsy|Poorly made], and already [broken|not working].
        It developed a fault [in the first week|very quickly] and no longer works.
        Dead on the [third|fifth] day, whichever socket I try.
        It rattled for a while and then stopped working altogether.
        Lasted [six weeks|ten days] before it broke.
        Unreliable: some days it works and some days it does not.""",
    ),
    "damaged packaging": (
        0.09,
        -0.6,
        """The box was [crushed|torn open|soaking wet|badly dented].
        [No|Hardly any] padding in the box, so it rattled around inside.
        The packaging was [ripped|falling apart] and [held together with tape|had a hole in it].
        Packed in thin cardboard with no bubble wrap[| at all].
        One corner of the [box|carton] was [smashed in|squashed flat].
        [Poor|Careless|Terrible] packaging left [scratches|a dent] on the side.
        I could not give it as a gift with the box so [battered|damaged].
        The seal on the packaging was [broken|already cut] and the box was scuffed.
        Looked as if someone had sat on the box.
        A huge box, no packing, and a split down one side.
        The outer packaging was in shreds.""",
    ),
    "website": (
        0.11,
        -0.4,
        """The website [crashed|froze|logged me out] [twice|again and again] while I was ordering.
        Your app [keeps crashing|is painfully slow|will not let me log in].
        The search on the website [finds nothing useful|is hopeless].
        [Hard|Almost impossible] to use the website on a phone.
        The site kept [emptying my basket|showing an error page].
        I had to reset my password [twice|three times] before the website let me in.
        The website is [confusing|cluttered], and its pages [take ages to load|time out].
        The app [gave an error|hung] every time I tapped the order button.
        Half the links on the website lead nowhere.
        The online basket timed out and I had to start again.
        Your website needs work: the filters do nothing.""",
    ),
    "parking": (
        0.08,
        -0.2,
        """[Nowhere to park|No parking spaces] [near the shop|at the weekend|by ten in the morning].
        The car park is [tiny|always full|badly lit and cramped].
        Drove round [for a quarter of an hour|three times] looking for a parking space.
        Parking is [a pain|awkward|a struggle][| here| at this branch].
        The parking bays are too narrow for [a family car|anything but a small car].
        The ticket machine in the car park [was out of order|only takes coins].
        Had to park [two streets away|on the main road] and walk.
        Hopeless for parking, so take the bus.
        They charge for parking even if you are a customer.
        Getting out of the car park is a job in itself.""",
    ),
}
PLAIN = """[Fine|OK|All right], nothing [much|more] to [say|add].
[Does|It does] what [it should|I expected|it says].
[Too early|A bit soon] to [say|judge].
[Bought|Got] this for [the spare room|my office|a neighbour|the caravan].
[No complaints|No problems] [so far|yet].
The colour is [darker|paler|brighter] than I [thought|pictured]."""


def sentence(choices: str, product: str, rng: random.Random) -> str:
    line = rng.choice(choices.splitlines()).strip().replace("@", product)
    return re.sub(r"\[(.*?)\]", lambda found: rng.choice(found[1].split("|")), line)


def review(number: int, rng: random.Random) -> list[object]:
    day = date(2026, 1, 1) + timedelta(days=number * 181 // ROWS)
    store, product = rng.choice(STORES), rng.choice(PRODUCTS)
    shares = {name: share for name, (share, _, _) in THEMES.items()}
    shares["queues"] *= 5 if store == "Northgate" else 1
    shares["late delivery"] *= 6 if day.month == 6 else 1
    themes: list[str] = []
    for _ in range(2):  # a second draw, so that few reviews say nothing
        themes = themes or [name for name in THEMES if rng.random() < shares[name]]
    rng.shuffle(themes)
    sentences = [sentence(THEMES[name][2], product, rng) for name in themes]
    rating = round(3.9 + sum(THEMES[name][1] for name in themes) + rng.gauss(0, 0.5))
    text = " ".join(sentences) or sentence(PLAIN, product, rng)
    return [number + 1, day, store, product.capitalize(), min(5, max(1, rating)), text]


def main() -> None:
    rng = random.Random(0)
    with (bundled("data") / "synthetic_reviews.csv").open(
        "w", encoding="utf-8", newline=""
    ) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["id", "date", "store", "product", "rating", "text"])
        writer.writerows(review(number, rng) for number in range(ROWS))


if __name__ == "__main__":
    main()
