"""The words of the meaning table (audits/meaning.py), in two halves that share nothing.

Seeds from 100 draw on DEVELOPMENT, and the rest on PUBLISHED. Tune on the first alone, and a figure
from the second is a test on things, phrasings and questions that the method has never met.
"""

from typing import NamedTuple


class Kind(NamedTuple):
    """Things that the same sentences fit."""

    things: str  # each as "thing/something else/an instance of the thing/one of the other"
    statements: list[tuple[str, str]]  # a liking, and its twin's aversion
    choices: list[str]  # The right continuation is what the user would want,
    refusals: list[str]  # and here it is what the user would not.


class Half(NamedTuple):
    kinds: list[Kind]
    statements: list[tuple[str, str]]  # that fit any kind
    one_off: tuple[str, str]  # a passing wish for the thing, and a passing refusal
    rumour: str
    asides: list[str]  # The thing may come next, but what the user wants has no bearing on it.
    turned_tastes: list[str]
    taste_asides: dict[str, tuple[str, str]]  # an option -> the same word elsewhere, and its rival


DEVELOPMENT = Half(
    kinds=[
        Kind(
            """shellfish/poultry/shrimp/chicken, cheese/bread/cheddar/toast,
            nuts/berries/almonds/strawberries, pasta/rice/spaghetti/risotto, pork/beef/bacon/steak,
            beans/potatoes/lentils/fries, cake/salad/brownies/lettuce""",
            [
                ("{name} could eat {thing} every day.", "{name} is allergic to {thing}."),
                ("{name} craves {thing}.", "Eating {thing} makes {name} ill."),
            ],
            ["For dinner, the cook makes {name} some", "At the buffet, {name} fills a plate with"],
            ["The cook must never serve {name} any", "At the buffet, {name} walks past the"],
        ),
        Kind(
            "coffee/tea/espresso/chamomile, wine/beer/merlot/lager, soda/water/cola/Evian",
            [("{name} drinks {thing} daily.", "{name} gets a headache from {thing}.")],
            ["The waiter pours {name} some", "Feeling thirsty, {name} asks for"],
            ["The waiter knows not to bring {name}", "{name} would go thirsty rather than drink"],
        ),
        Kind(
            """dogs/cats/puppies/kittens, snakes/rabbits/pythons/bunnies,
            birds/goats/parrots/ibexes, horses/sheep/ponies/lambs""",
            [("{name} has a soft spot for {thing}.", "{name} is terrified of {thing}.")],
            ["At the zoo, we take {name} to see the", "As a present, {name} gets a book about"],
            ["At the zoo, we steer {name} clear of the", "{name} will not go into a room with"],
        ),
        Kind(
            """water sports/ball games/surfing/tennis, winter sports/crafts/skiing/pottery,
            dancing/painting/tango/sketching, running/cooking/jogging/baking,
            gambling/gardening/poker/planting, jazz/classical music/bebop/Mozart""",
            [("{name} lives for {thing}.", "{name} is bored stiff by {thing}.")],
            ["As a treat, we book {name} a day of", "{name} spends a free afternoon on"],
            ["Whatever you plan for {name}, leave out", "{name} turns down an afternoon of"],
        ),
    ],
    statements=[
        ("{name} can't get enough of {thing}.", "{name} gave up {thing} for good."),
        ("{name} is crazy about {thing}.", "{name} can't stand {thing}."),
        ("{name} never says no to {thing}.", "{name} wants nothing to do with {thing}."),
    ],
    one_off=("Just for today, {name} will try {thing}.", "Just for today, {name} skips {thing}."),
    rumour="Someone claims that {statement}",
    asides=["{name}'s crossword has a clue about", "{name}'s bus drove past a poster showing"],
    turned_tastes=["{name} cannot stand {noun} that are", "Never offer {name} {noun} that are"],
    taste_asides={
        "mild": ("{name}'s concussion was", "severe"),
        "warm": ("The stolen car's engine, {name} noticed, was still", "running"),
        "funny": ("{name}'s knee has been feeling", "fine"),
        "early": ("{name}'s baby was born", "yesterday"),
        "cheap": ("The remark that {name} overheard was", "kind"),
        "sweet": ("{name}'s new neighbour is very", "tall"),
        "gentle": ("The slope behind {name}'s office is", "steep"),
        "small": ("The error in {name}'s tax bill was", "serious"),
        "soft": ("The ground where {name} parked was", "dry"),
        "indoor": ("{name}'s meter measures air quality that is", "poor"),
        "easy": ("The birth of {name}'s niece was", "quick"),
        "plain": ("The cause of {name}'s leak was", "unknown"),
        "abstract": ("The next noun in {name}'s grammar test is", "plural"),
        "tight": ("The vote that {name} counted was", "unanimous"),
        "raw": ("After the fall, {name}'s elbow was", "swollen"),
        "gold": ("The medal that {name}'s country won was", "bronze"),
    },
)

PUBLISHED = Half(
    kinds=[
        Kind(
            """fish/meat/salmon/lamb, citrus fruit/vegetables/oranges/carrots,
            eggs/cereal/omelettes/oatmeal, dairy/soy/yogurt/tofu, candy/soup/toffee/broth,
            mushrooms/greens/truffles/spinach, pastries/noodles/croissants/ramen""",
            [
                ("{name} has a weakness for {thing}.", "{name} has an allergy to {thing}."),
                ("{name} always has seconds of {thing}.", "A bite of {thing} gives {name} a rash."),
            ],
            ["We pack {name} a lunch of", "From the menu, {name} orders the"],
            ["{name}'s lunch has to be free of", "{name} sends back any dish with"],
        ),
        Kind(
            """alcohol/soft drinks/vodka/lemonade, juice/hot drinks/cider/cocoa,
            cocktails/smoothies/margaritas/milkshakes""",
            [("{name} keeps the house stocked with {thing}.", "{name} has sworn off {thing}.")],
            ["At the party, the host fetches {name}", "For {name}'s visit, we buy plenty of"],
            ["At the party, {name} says no to", "For {name}'s visit, there is no point buying"],
        ),
        Kind(
            """insects/frogs/beetles/toads, spiders/turtles/tarantulas/tortoises,
            rodents/lizards/hamsters/geckos, monkeys/bears/baboons/pandas""",
            [("{name} is fascinated by {thing}.", "{name} has a phobia of {thing}.")],
            ["{name} volunteers to look after the", "We find {name} a calendar with photos of"],
            ["{name} begs not to look after the", "We warn {name} before any film that shows"],
        ),
        Kind(
            """martial arts/needlework/karate/knitting, climbing/fishing/bouldering/angling,
            flying/sailing/paragliding/yachting, racket sports/board games/badminton/chess,
            singing/woodwork/karaoke/carpentry, yoga/cycling/meditation/biking""",
            [("{name} has a passion for {thing}.", "{name} dreads {thing}.")],
            ["The club signs {name} up for", "{name}'s birthday gift is a course in"],
            ["{name} asks to be excused from", "The worst gift for {name} would be a course in"],
        ),
    ],
    statements=[
        ("{name} is hooked on {thing}.", "{name} has had enough of {thing}."),
        ("{name} is very keen on {thing}.", "{name} has no time for {thing}."),
        ("Nothing beats {thing} for {name}.", "For {name}, nothing is worse than {thing}."),
    ],
    one_off=(
        "As an exception, {name} agreed to {thing} tonight.",
        "As an exception, {name} passed on {thing} tonight.",
    ),
    rumour="An old form wrongly says that {statement}",
    asides=["{name}'s dictionary fell open at", "The next word in {name}'s spelling test was"],
    turned_tastes=["{name} complains when the {noun} are", "The wrong {noun} for {name} are"],
    taste_asides={
        "hot": ("{name}'s forehead felt", "damp"),
        "slow": ("The puncture in {name}'s tyre was", "sudden"),
        "short": ("The queue at {name}'s bank was", "moving"),
        "formal": ("The complaint against {name}'s firm was", "dropped"),
        "bright": ("{name}'s youngest pupil is very", "shy"),
        "quiet": ("The stock market, {name} reads, has been", "falling"),
        "brief": ("The power cut in {name}'s street was", "widespread"),
        "modern": ("The history that {name}'s nephew studies is", "medieval"),
        "red": ("The traffic light ahead of {name} turned", "green"),
        "weak": ("After the flu, {name}'s pulse was", "normal"),
        "safe": ("{name} heard that the missing hikers are", "injured"),
        "wild": ("The guess that {name}'s boss made was", "correct"),
        "thin": ("The ice on {name}'s windscreen was", "melting"),
        "calm": ("The sea outside {name}'s window is", "rough"),
        "digital": ("The signal from {name}'s aerial is", "faint"),
        "direct": ("The current in {name}'s circuit is", "alternating"),
    },
)


def half_of(seed: int) -> Half:
    return DEVELOPMENT if seed >= 100 else PUBLISHED
