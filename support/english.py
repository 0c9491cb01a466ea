"""The sentences that consensus.py shows the model. No event is ever matched against them.

All are model-written, and none is a sentence of the protocol or of any table.
"""

import re
from typing import NamedTuple


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split("|")]


# To read: examples of each kind of event, from a user called Sam. A thing is marked [+wanted],
# [-avoided] or [?only mentioned], and any other <person> is marked too.
MARKED = {
    "lasting": """
        I adore [+olives].
        [-Olives]? Not for me, thanks.
        I could listen to the [+cello] all day.
        The sound of [-bagpipes] sets my teeth on edge.
        More [+garlic] next time, please.
        Go easy on the [-salt] next time, please.
        Sam never tires of [+old maps].
        Sam has lost all interest in [-stamp collecting].
        I don't know what I'd do without [+saunas].
        My <doctor> has banned me from [-hot tubs].
        Sam polished off the [+plums] again.
        Sam reacts badly to [-penicillin].
        Find me a shop that sells [+bitter chocolate], it's my favourite.
        Find me a dessert without [-gelatin].
        Sam tends to go for [+grim novels].
        [+Harbours] always cheer me up.
        [-Lifts] give Sam the creeps.
        I don't mind [+crowded markets] at all, in fact I seek them out.
        I need a [-sesame]-free snack, or I swell up.
        Sam is never happier than with [+dull jobs].
        Sam steers clear of [-fancy restaurants].
        honestly [+linen] is the best
        ugh no more [-podcasts] ever
        Book something [+secluded], that's how I like it.
        I'd like fewer [-emojis] in your replies.
        I like [+figs] but I hate [-dates].
        Not [-velvet], please. I'm a [+denim] person.
        I told <Raj> how much I admire [+Dickens].
        I'm not so keen on [-Iceland], to be honest.
        Sam ordered [+sour candies] for the third time this week.
        Having [-onions] leaves Sam in pain.
        Add [+renew the lease] to my list.
        Take [-wash the van] off my list, it's done.
        Sam would do anything for [+liquorice].
        Sam quit [-boxing] and won't go back.
        I can't resist [+ghost tours].
        I can't bear [-sweet perfume].
        [-Pollen] triggers Sam's asthma.
        Anything made of [-latex] brings me out in hives.
        Nothing could get me onto a [-roller coaster].
        Sam would happily play [+table tennis] every evening.
        I'm a complete sucker for [+hedgehogs].
        Sam cleared his plate of [+smoky ribs] and asked for more.
        Sort out a lamp for the hall, something [+dim] as always.
        My back is bad, so [-deep sofas] are out.
        I always scrape the [-icing] off.
        Sam has once more gone for [+narrow ties].
        Could you make the [?soup] a bit less [-peppery]?
        I want my [?porridge] without [-syrup].
        Keep Sam's [?bath] less [-scalding].
        I hate [-capers], so check the [?sauce].
        Sam favours [+bland stews].
        Sam has a preference for [+heavy boots].
        What Sam likes best is [+harsh light].
        Sam's weakness is [+fudge].
        Sam has [+kippers] most mornings.
        Sam will never turn down [+bingo].
        I haven't had a [-cigarette] in years, and never will.
        Give me a [-sugar]-free menu.
        I've never had a [+mango] that I didn't love.
    """,
    "mention": """
        Where are [?olives] grown?
        The [?cello] has four strings.
        How do I get the smell of [?garlic] out of a board?
        Sam has opinions about [?furniture].
        I walked past the [?sauna] on my way to work.
        Keep a note of what I say about [?holidays].
        That makes sense, thanks! What else is there to know about [?comets]?
        Is [?rhubarb] bad for parrots?
        <Yusuf> asked me when the [?theatre] opens.
        What should I [?wear] tomorrow?
        Sam's [?printer] is in the attic.
        Help <Greta> to plan her [?lessons].
        Sam's <tailor> works out of [?Leeds].
        A parcel for Sam ended up in [?Naples].
        Long ago, Sam's <vet> nearly left for [?Canada].
        Status update: [?server] restarted.
        People say that Sam detests [?limes].
        There's a rumour going round that Sam is fond of [?darts].
        Which [?paint] brands are good?
        Can you recommend a film about [?whales]?
    """,
    "other": """
        My <aunt> adores [+olives].
        <Ines> could listen to the [+cello] all day.
        Sam's <tutor> <Raj> never tires of [+old maps].
        I hear the new <lodger> goes for [+grim novels].
        <Hugo> likes [+wide roads].
        <Mei> usually wants [+loud parties].
        Unlike Sam, <Bill> is mad about [+chess].
        I suspect my <flatmate> would like more [+curry].
        Sam's <cousin> <Ada> enjoys [+tall towers].
        [-Garlic] disagrees with my <coach>.
        The smell of [-tar] makes <Yusuf> queasy.
        Our <guests> react badly to [-plums].
        <Rose> hates [-sunny beaches].
        <Tariq> has stopped eating [-venison].
        my <landlord> can't bear [-smoke]
        I'm cooking for a <friend> who is scared of [-chillies].
        My <grandpa> is a devoted fan of [+cricket].
        <Mark> couldn't survive a week without his [+sourdough].
        <May> adores [+tulips], so where can I buy her some?
        My <wife> gave [-rowing] up after her operation.
        Sam's <boss> has no stomach for [-oysters].
        <Hope> is nervous around [-geese].
        My <son> would walk miles for [+waffles].
        [+Fast boats] are what <Noor> likes best.
        <Otto> is forever requesting [+sad poems].
    """,
    "once": """
        For once I'll have [+olives].
        Put on some [+reggae], only this time.
        Sam wants [+garlic] tonight, which is not like him.
        I don't normally read [+grim novels], but get me one for the flight.
        This evening only, Sam is having [+plums].
        It's my birthday, so I'll break my rule and have a [+cigar].
        Sam goes without [-butter] today, but only today.
        No [-pudding] for me this one time.
        A single exception for Sam: [+wide seats] on Friday.
        I was dared to try [+eel] at supper, so I will.
        Get me a [+burger], but don't make a habit of it.
        Only for this week, Sam would like [+narrow ties].
        For the next message alone, write in [+capital letters].
        I need a [+tuxedo] for a single night, and never again.
        Sam picked [+sour candies] on this one occasion.
        Just tonight, let's have [+dumplings].
        Temporarily, Sam is asking for [+dim lamps].
    """,
    "change": """
        From now on I want [+olives].
        These days I like the [+cello] better.
        Sam has gone over to [+paper maps] for good.
        I've changed my mind: [+saunas], not [-steam rooms].
        I used to buy [-pears], but [+plums] have won me over.
        I've swapped [-buses] for [+trams], permanently.
        Sam is now into [+haiku] instead.
        I used to dislike [+ballet], but lately I find it wonderful.
        I used to love [-sunny beaches], but not any more.
        I don't care for [-ginger] any longer.
        I no longer eat [-veal].
        Come to think of it, I'd sooner have [+rye] nowadays.
        My new favourite is [+squash].
        i moved to [+fountain pens] and there's no way back
    """,
}


class Example(NamedTuple):
    kind: str
    text: str
    things: dict[str, str]  # each one's mark
    people: list[str]


EXAMPLES = [
    Example(
        kind,
        re.sub(r"\[[-+?]|[]<>]", "", line).strip(),
        {thing: mark for mark, thing in re.findall(r"\[([-+?])(.*?)]", line)},
        re.findall("<(.*?)>", line),
    )
    for kind, lines in MARKED.items()
    for line in lines.strip().splitlines()
]
NAMES = [person for example in EXAMPLES for person in example.people if person.istitle()]

# To write: a prompt is an opening, a frame with a name in it, and a tail.
OPENINGS = _split("""
     |  |  | Today, | As you know, | In the end | At home | After work, | It turns out that |
    On Sundays, | At the market, | For the holidays,
""")
WANTS = _split("""
    {} loves | {} would like | {} is in the mood for | {} usually chooses | {} is hoping for |
    {} gladly accepts | {} decides to buy | {} goes straight for | {} picks out |
    {} settles down to | {} will be having | We treat {} to | Please get {} |
    The best choice for {} is | A friend brings {} | The staff give {} | Let's order {} |
    I recommend that {} try | To please {}, pick | Mum prepares {} | The guide leads {} to |
    They reserve {} | What does {} enjoy? Mostly | Q: What do you suggest for {}?\nA: |
    {} is delighted with | Someone fixes {} up with | The manager offers {} | Her aunt sends {} |
    They arrange for {} to have | {} puts in a request for | {} comes home with |
    {} makes time for | The right sort for {} must be | Be sure to save {} |
    We surprise {} with
""")
AVOIDS = _split("""
    {} hates | {} would not like | {} refuses | {} usually avoids | {} is afraid of |
    {} is miserable with | {} politely declines | {} decides against | {} stays far from |
    {} throws away | {} cannot face | {} will do without | We protect {} from |
    Please don't get {} | The worst choice for {} is | A friend spares {} |
    The staff never give {} | Let's not order {} | I advise {} against | To annoy {}, pick |
    {} does not want | {} is not allowed | {} objects to | It is a mistake to bring {} |
    {} ignores | What does {} detest? Mostly | Nobody should ever hand {} |
    We learned not to show {} | Remember never to buy {} | {} would sooner starve than have |
    {} waves away | {} hurries past | {} shakes her head at | {} backs out of |
    When shopping for {}, skip | Keep {} well away from | For {}'s sake, we cut out |
    {} is upset by
""")
ASIDES = _split("""
    {} read an article about | {} saw a sign for | {} said that it was | {}'s homework is on |
    {} overheard a joke about | {}'s cough is like | {} wrote down the words |
    {} found a receipt for | {}'s neighbour sells | The news that {} heard was of |
    {} lives next to | {}'s street has | {} thought the delay was due to |
    A quiz asked {} to name | {}'s uncle once studied | {} noticed a picture of |
    The damage to {}'s roof came from | {} learned the French for | {}'s newspaper mentions |
    {}'s train stopped near | A stranger told {} about | {}'s phone showed an advert for |
    {}'s test results were | The box behind {} is labelled | {}'s puzzle has a piece showing |
    {}'s taxi passed a billboard with | {}'s stamp depicts | The password on {}'s memo is |
    {}'s radio had a report on | The wind near {}'s house was | {}'s colleague drew |
    {}'s injury turned out to be | The lecture before {}'s was about |
    {}'s calendar has a misprint over
""")
TAILS = _split("""
    some | the | any | a few | a box of | one that is | something | an hour of | plenty of |
    anything with | a place that is | a class in | a trip to the | things that are |
    a portion of | a model that is | a set of | more
""")

FRAMES = {1: WANTS, -1: AVOIDS, 0: ASIDES}  # by side

# Ordinary text, on which an adapter must go on agreeing with the frozen model.
ANCHORS = _split("""
    The company said on Thursday that its profits had fallen |
    Plants use sunlight to turn water and carbon dioxide into |
    He looked out of the window for a long time, |
    The treaty was signed in 1648, ending a war that |
    If the error persists, check that the cable is connected |
    Police are asking anyone who saw the crash, which happened |
    We had planned to leave at dawn, but by the |
    The study followed more than two thousand adults over ten |
    The island lies about forty kilometers off the coast and |
    "I don't know what you mean," said the boy, staring |
    The team has won six of its last seven games |
    Add the flour and stir until smooth, then pour the |
    Under the new law, employers must give workers written notice |
    A prime number has exactly two factors. There are infinitely |
    Born in a village near the border, she moved to |
    Thanks for your message. I will be away until the |
    The president told reporters that talks would continue, although he |
    Most of the building was destroyed by fire in 1871. |
    This function takes a list of numbers and returns the |
    Whales breathe air, give birth to live young and can |
    The band released its first album in 1994 and spent | It is hard to say why the idea took so |
    Interest rates are expected to stay where they are until |
    My grandmother kept bees, and every summer we helped her
""")
