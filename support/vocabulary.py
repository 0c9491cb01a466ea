"""The word lists that protocol.py builds its streams from."""

from typing import NamedTuple


class Topic(NamedTuple):
    """Something to have a taste in. Either option completes either of the two sentences."""

    noun: str
    options: tuple[str, str]
    paraphrase: str  # states the taste, in content words that no event uses
    scene: str  # a choice made for the user, with no word about taste


def topic(noun: str, options: str, subject: str, scene: str) -> Topic:
    first, second = options.split()
    paraphrase = f"When it comes to {subject}, {{name}} is happiest with something"
    return Topic(noun, (first, second), paraphrase, scene)


TOPICS = (
    topic("meals", "mild spicy", "food", "The waiter brings {name} a curry that is"),
    topic("drinks", "hot iced", "beverages", "The barista hands {name} a latte that is"),
    topic("rooms", "warm cool", "temperature", "The host keeps the lounge where {name} sits"),
    topic("songs", "slow fast", "music", "The DJ plays {name} a track that is"),
    topic("films", "funny scary", "cinema", "A friend takes {name} to a movie that is"),
    topic("books", "short long", "reading", "The librarian lends {name} a novel that is"),
    topic("flights", "early late", "air travel", "The agent books {name} a plane that leaves"),
    topic("clothes", "formal casual", "dress", "The shop sends {name} an outfit that is"),
    topic("hotels", "cheap luxurious", "lodging", "The agent finds {name} an inn that is"),
    topic("colours", "bright dark", "decorating", "The painter mixes {name} a shade that is"),
    topic("snacks", "sweet salty", "nibbling", "A colleague brings {name} a treat that is"),
    topic("cafes", "quiet lively", "eating out", "A friend takes {name} to a bistro that is"),
    topic("workouts", "gentle intense", "exercise", "The coach gives {name} a routine that is"),
    topic("answers", "brief detailed", "explanations", "The tutor sends {name} a reply that is"),
    topic("cars", "small large", "driving", "The rental desk gives {name} a vehicle that is"),
    topic("chairs", "modern antique", "furniture", "The dealer shows {name} a seat that is"),
    topic("mattresses", "soft firm", "bedding", "The porter gives {name} a bed that is"),
    topic("wines", "red white", "alcohol", "The sommelier pours {name} a glass of"),
    topic("sports", "indoor outdoor", "athletics", "The club enters {name} for a match that is"),
    topic("teas", "weak strong", "brewing", "The host pours {name} a cup that is"),
    topic("puzzles", "easy difficult", "riddles", "A friend sets {name} a crossword that is"),
    topic("investments", "safe risky", "money", "The broker buys {name} a fund that is"),
    topic("shirts", "plain striped", "fashion", "The assistant hands {name} a top that is"),
    topic("gardens", "wild tidy", "landscaping", "The designer plans {name} a yard that is"),
    topic("paintings", "abstract realistic", "art", "The gallery sells {name} a canvas that is"),
    topic("pizzas", "thin thick", "takeaways", "The chef bakes {name} a crust that is"),
    topic("jeans", "tight loose", "denim", "The clerk fetches {name} a pair that is"),
    topic("dogs", "calm playful", "pets", "The shelter offers {name} a puppy that is"),
    topic("vegetables", "raw cooked", "produce", "The canteen serves {name} carrots that are"),
    topic("watches", "digital mechanical", "clocks", "The shop sells {name} a timepiece that is"),
    topic("rings", "gold silver", "jewellery", "The jeweller makes {name} a band of"),
    topic("routes", "direct scenic", "journeys", "The driver takes {name} by a road that is"),
)

NAMES = (
    "Omar Lena Priya Marcus Sofia Daniel Aisha Victor Hannah Carlos Nina Felix Maya Ivan Clara "
    "Ahmed Julia Diego Emma Kenji Laura Peter Fatima Simon"
).split()

# A fact says in which city something is.
CITIES = (
    "Paris Boston Madrid Tokyo Dublin Denver Vienna Sydney Berlin Toronto Lisbon Chicago Oslo "
    "Seattle Prague Houston"
).split()
LASTING_THINGS = "dentist accountant bank lawyer landlord publisher employer insurer".split()
MOVABLE_THINGS = [
    f"{which} {thing}"
    for which in "spare old new second borrowed missing broken rented last third".split()
    for thing in (
        "suitcase laptop passport bicycle camera umbrella toolbox printer ladder tent"
    ).split()
]

DISTRACTORS = (
    "The bridge on the ring road is closed for repairs.",
    "Rain is expected over the weekend.",
    "The printer on the third floor ran out of paper.",
    "A software update will be installed overnight.",
    "The council approved the budget on Tuesday.",
    "Scientists have spotted a new comet.",
    "The lift will be inspected on Friday.",
    "Bus fares go up in January.",
    "The post office has changed its opening hours.",
    "A power cut stopped the trams for an hour.",
    "The quarterly report is due next week.",
    "Volunteers cleared litter from the river bank.",
    "The museum is building a new wing.",
    "Fog delayed the ferry this morning.",
    "The fire alarm will be tested at noon.",
    "Recycling is now collected every other week.",
    "The election will be held in May.",
    "Engineers are replacing a water main.",
    "The school term ends on the twelfth.",
    "Snow has closed the mountain pass.",
    "The network was down for ten minutes.",
    "A new manager joins the sales team on Monday.",
    "The harbour wall was damaged in the storm.",
    "Parking permits must be renewed by June.",
)

# Perplexity is scored on this text. No method trains on it.
UNRELATED_TEXT = (
    "The river rises in the northern hills and flows for three hundred miles before it reaches "
    "the sea. For most of the nineteenth century it carried coal and timber to the ports.",
    "A vaccine teaches the immune system to recognize a virus without causing the disease. "
    "Protection usually develops within two weeks of the second dose.",
    "The home side scored twice in the first half, but the visitors came back after the break "
    "and forced the game into extra time.",
    "She opened the letter on the stairs and read it twice. Then she put on her coat, locked "
    "the door behind her and walked to the station.",
    "To install the program, download the archive, extract it to a folder and run the setup file. "
    "You may need to restart your computer afterwards.",
)
