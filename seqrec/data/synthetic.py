"""A seeded, made-up shop log with sequential structure: `python -m seqrec.data.synthetic FILE`."""

import argparse
import csv
import random
from collections.abc import Iterator
from datetime import datetime, timedelta

from seqrec import storage

# Each aisle lists its products in the order in which customers tend to buy them.
AISLES = [
    aisle.split(", ")
    for aisle in (
        "Espresso machine, Coffee grinder, Coffee beans 1 kg, Tamper, Milk jug, Espresso cups, Knock box, "
        "Coffee scale, Decaf beans 500 g, Water filter, Descaler, Travel mug",
        "Electric kettle, Teapot, Green tea, Tea strainer, Teacups, Earl Grey, Tea caddy, Honey jar, "
        "Oolong tea, Matcha powder, Bamboo whisk, Shortbread",
        "Stand mixer, Mixing bowls, Bread flour, Dried yeast, Loaf tin, Proofing basket, Bread knife, "
        "Cooling rack, Cake tin, Vanilla extract, Piping bags, Cake stand",
        "Charcoal grill, Charcoal 5 kg, Firelighters, Grill tongs, Skewers, Barbecue sauce, "
        "Meat thermometer, Smoking chips, Apron, Pizza stone, Grill brush, Grill cover",
        "Tent, Sleeping bag, Sleeping mat, Camping stove, Gas canister, Cooking pot, Head torch, Lantern, "
        "Folding chair, Cool box, Insect repellent, Tent pegs",
        "Hiking boots, Wool socks, Daypack, Rain jacket, Trail map, Compass, Walking poles, "
        "Blister plasters, Vacuum flask, Gaiters, Binoculars, Boot wax",
        "Running shoes, Running socks, Running shorts, Sports watch, Heart rate strap, Sports earbuds, "
        "Running belt, Energy gels, Electrolyte tablets, Reflective vest, Foam roller, Insoles",
        "Road bike, Bike helmet, Bike lock, Bike lights, Floor pump, Inner tubes, Tyre levers, Bottle cage, "
        "Cycling gloves, Saddle bag, Chain oil, Brake pads",
        "Yoga mat, Yoga blocks, Yoga strap, Leggings, Mat bag, Resistance bands, Bolster, "
        "Meditation cushion, Incense sticks, Eye pillow, Balance ball, Mat cleaner",
        "Mirrorless camera, Memory card, Camera bag, Spare battery, Tripod, Portrait lens, Lens filter, "
        "Flash unit, Zoom lens, Lens cloth, Photo printer, Photo paper",
        "Laptop, Laptop sleeve, Wireless mouse, USB hub, Monitor, HDMI cable, Keyboard, Laptop stand, "
        "Webcam, Headset, Desk lamp, Backup drive",
        "Game console, Controller, Racing game, Charging dock, Adventure game, Gaming headset, Storage card, "
        "Puzzle game, Steering wheel, Football game, Console case, Gaming chair",
        "Acoustic guitar, Guitar picks, Clip-on tuner, Chord book, Capo, Guitar strap, Guitar strings, "
        "Guitar stand, Metronome, Songbook, Gig bag, Microphone",
        "Raised bed, Compost 40 l, Tomato seeds, Seed trays, Trowel, Watering can, Garden gloves, "
        "Plant food, Bamboo canes, Garden twine, Secateurs, Garden hose",
        "Cordless drill, Drill bits, Wall plugs, Wood screws, Spirit level, Tape measure, Shelf brackets, "
        "Sandpaper, Wall paint 5 l, Paint roller, Masking tape, Toolbox",
        "Dog bed, Puppy food, Dog bowl, Dog collar, Dog lead, Chew toy, Training treats, Dog harness, "
        "Tennis balls, Dog shampoo, Dog brush, Dog food 12 kg",
        "Cot, Cot sheets, Baby monitor, Newborn nappies, Baby wipes, Baby bottles, Bottle steriliser, "
        "Pushchair, Teething ring, High chair, Bibs, Picture book",
        "Sketchbook, Drawing pencils, Eraser, Fineliners, Watercolour set, Paintbrushes, Watercolour paper, "
        "Palette, Easel, Acrylic paints, Canvases, Picture frame",
    )
]


def write_shop_log(path: storage.PathLike, users: int = 2001, seed: int = 0) -> None:
    """Write a CSV file of `customer`, `product` and `time`, in order of time."""
    rng = random.Random(seed)
    events = []
    for number in range(1, users + 1):
        time = datetime(2024, 1, 1) + timedelta(days=rng.randrange(240))
        for product in _purchases(rng):
            time += timedelta(seconds=rng.randrange(60, 10 * 86400))
            events.append((time, f"C{number:05d}", product))
    with (
        storage.staged(storage.resolve(path)) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["customer", "product", "time"])
        writer.writerows(
            (customer, product, time.isoformat(" ")) for time, customer, product in sorted(events)
        )


def _purchases(rng: random.Random) -> Iterator[str]:
    """One customer's purchases: mostly the next product in one of two aisles, sometimes any product."""
    interests = rng.choices(AISLES, weights=[1 / (rank + 5) for rank in range(len(AISLES))], k=2)
    places = [rng.choice([0, 0, rng.randrange(len(aisle))]) for aisle in interests]
    current = 0
    for _ in range(5 + int(rng.expovariate(1 / 7))):
        if rng.random() < 0.12:
            yield rng.choice(rng.choice(AISLES))
            continue
        if rng.random() < 0.25:
            current = 1 - current
        yield interests[current][places[current] % len(interests[current])]
        places[current] += rng.choice([1, 1, 1, 2, 3])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a synthetic shop log as CSV.")
    parser.add_argument("file")
    write_shop_log(parser.parse_args().file)
