"""English words that never make a keyword.

The Glasgow Information Retrieval Group's list as scikit-learn has it, less words that make fine
topics ("bill", "interest", "system"), plus the filler of messages. Importing it from scikit-learn
would stall a stream for a second.
"""

_WORDS = """
a able about above across after afterwards again against all almost alone along already also
although always am among amongst amoungst an and another any anyhow anyone anything anyway anywhere
are around as at be became because become becomes becoming been before beforehand behind being
below beside besides between beyond both but by can cannot cant co com con could couldnt de
describe did do does doing done dont down due during each eg either else elsewhere enough etc even
ever every everyone everything everywhere except few first for former formerly from further get
give go going got had has hasnt have he hello help hence her here hereafter hereby herein hereupon
hers herself hi him himself his how however http https i ie if im in inc indeed into is it its
itself ive just keep know last latter latterly least less like ltd made make many may me meanwhile
might mine more moreover most mostly much must my myself namely need neither never nevertheless
next no nobody none noone nor not nothing now nowhere of off often on once one only onto or other
others otherwise our ours ourselves out over own per perhaps please possible put rather re same see
seem seemed seeming seems several she should since sincere so some somehow someone something
sometime sometimes somewhere still such take tell than thank thanks that the their them themselves
then thence there thereafter thereby therefore therein thereupon these they third this those though
through throughout thru thus to together too toward towards tried trying un under until up upon us
very via want was we well were what whatever when whence whenever where whereafter whereas whereby
wherein whereupon wherever whether which while whither who whoever whole whom whose why will with
within without would www yet you your yours yourself yourselves
"""
STOP_WORDS = frozenset(_WORDS.split())
