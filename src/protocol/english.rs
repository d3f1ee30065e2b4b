//! What the English stemmer does not know.

const FILLER: &str = "a about after all also am an and any are as at be because been before being both but by can \
    could d did do does during each for from had has have he her here hers him his how i if in into is it its just \
    ll m me more most my no nor not of on or other our out over re s she should so some such t than that the their \
    them then there these they this those to too up us ve very was we were what when where which while who whom \
    whose why will with would you your";

/// The stems of words that any order to an agent may hold, whatever it is about.
const ORDERS: &str = "add alway ask everi file find get give let line make need new note now one onli pleas put read \
    say show tell use want write";

/// A base form, then its irregular forms. Those that are also common words of their own are left out.
const IRREGULAR: &str = "become became, begin began begun, break broke broken, bring brought, build built, \
    buy bought, catch caught, child children, choose chose chosen, come came, draw drew drawn, drink drank, \
    drive drove driven, eat ate eaten, feed fed, feel felt, fight fought, find found, fly flew flown, foot feet, \
    forget forgot forgotten, get got gotten, give gave given, go went gone goes, grow grew grown, hear heard, \
    hide hid hidden, hold held, keep kept, know knew known, lend lent, lose lost, make made, man men, mean meant, \
    meet met, mouse mice, pay paid, ride rode ridden, run ran, say said, see saw seen, sell sold, send sent, \
    sing sang sung, sleep slept, speak spoke spoken, spend spent, stand stood, steal stole stolen, swim swam, \
    take took taken, teach taught, tell told, think thought, throw threw thrown, tooth teeth, wear wore worn, \
    wife wives, win won, woman women, write wrote written";

pub fn is_filler(word: &str) -> bool {
    has_word(FILLER, word)
}

pub fn is_in_any_order(stem: &str) -> bool {
    has_word(ORDERS, stem)
}

pub fn base_form(word: &str) -> &str {
    let family = IRREGULAR.contains(word).then(|| IRREGULAR.split(", ").find(|family| has_word(family, word)));
    family.flatten().and_then(|family| family.split(' ').next()).unwrap_or(word)
}

pub fn has_word(list: &str, word: &str) -> bool {
    list.contains(word) && list.split(' ').any(|listed| listed == word)
}
