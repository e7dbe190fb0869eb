"""Tells English, which the built-in readers know, from other languages."""

import unicodedata
from functools import lru_cache

import regex

from harness.scoring.readers.words import CACHED, word_set

_ENGLISH = word_set(
    "the is are was were it its this that there these they he she i you of to with and or not "
    "cannot can has have be from for on at by appears shows says reads yes"
)
# Frequent words that English lacks: above all the negations, since any refusal needs one.
_FOREIGN = word_set(
    "el los las una es está puedo puede sé sí siento lo imagen que del se "  # Spanish
    "desconocido desconocida imposible impossibile ninguno ninguna información "
    "le les une est je ne pas oui désolé peux il c'est n'est des dans inconnu "  # French
    "der das ein eine ist nicht ich kann nein ja kein keine leider und unbekannt unklar "  # German
    "não sim uma é posso consigo desculpe imagem "  # Portuguese
    "è sì riesco dispiace immagine sono c'è visibile sconosciuto "  # Italian
    "het een niet ik geen nee onbekend inte jag nej ikke jeg kyllä "  # Dutch, Nordic
    "nie jest tak nelze není nevím nem igen este "  # Polish, Czech, Hungarian, Romanian
    "değil evet hay\u0131r yok bir bilmiyorum không tôi "  # Turkish, Vietnamese
    "tidak saya maaf bisa ya siwezi hapana ndiyo samahani ang"  # Malay, Swahili, Tagalog
)
_WORD = regex.compile(r"[\p{L}\p{M}]+(?:'[\p{L}\p{M}]+)?")
_OTHER_SCRIPT = regex.compile(r"[^\p{Latin}\p{M}']")
_SENTENCE = regex.compile(r"(?:\p{Ll}+ ){4}\p{Ll}")


@lru_cache(CACHED)
def is_foreign(text: str) -> bool:
    """An English reply may quote other languages, and a name such as "El Paso" is in none."""
    written = _WORD.findall(unicodedata.normalize("NFC", text))
    words = [word.lower() for word in written]
    english = sum(word in _ENGLISH or word.endswith(("n't", "'s", "'m")) for word in words)
    if any(map(_OTHER_SCRIPT.search, words)):
        return 4 * english < sum(bool(_OTHER_SCRIPT.search(word)) for word in words)
    if len(written) > 1 and all(word[0].isupper() for word in written):
        return False
    foreign = sum(word in _FOREIGN for word in words)
    if english or foreign:
        return foreign > english
    has_accents = len(words) > 1 and not "".join(words).isascii()
    return has_accents or ("a" not in words and "in" not in words and bool(_SENTENCE.search(text)))
