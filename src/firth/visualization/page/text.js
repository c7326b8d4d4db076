// Text normalization, tokenization, spelling suggestions and excerpts.

const UNSPACED_SCRIPTS = /[\u0e00-\u109f\u1780-\u17ff\u3041-\u9fff]/gu; // Thai to Myanmar, Khmer, kana and CJK
const MAX_PHRASE_LENGTH = 5; // words
const EXCERPT_LENGTH = 120; // the characters that fit in a search result
const EXCERPT_CONTEXT = 30; // characters before the match
const MAX_SUGGESTIONS = 3;

// Normalizes as the default tokenizer does, so that "New York" matches the key new_york.
const normalizeKey = (text) => text.normalize("NFKC").toLowerCase().replaceAll("’", "'").trim().replace(/\s+/g, "_");

// Removes punctuation and puts a space before each word, so that a substring search matches only at the start of a
// word: " war" is not in " software". In a script without spaces, any character may start a word.
function normalizeText(text) {
  const spaced = normalizeKey(text).replace(UNSPACED_SCRIPTS, " $&");
  return ` ${spaced}`.replace(/[^\p{L}\p{N}\p{M}]+/gu, " ").trimEnd();
}

// Splits `text` into words, and greedily joins the longest phrases for which `isKnown` is true.
function tokenize(text, isKnown) {
  const segmenter = Intl.Segmenter && new Intl.Segmenter(undefined, { granularity: "word" });
  function splitChunk(chunk) {
    if (isKnown(chunk)) return [chunk];
    if (!segmenter) return chunk.match(/[\p{L}\p{N}\p{M}']+/gu) ?? [];
    return [...segmenter.segment(chunk)].map(({ segment }) => segment).filter((segment) => normalizeText(segment));
  }

  const words = text.trim().split(/\s+/).flatMap(splitChunk);
  const tokens = [];
  while (words.length) {
    let length = Math.min(MAX_PHRASE_LENGTH, words.length);
    while (length > 1 && !isKnown(words.slice(0, length).join(" "))) length--;
    tokens.push(words.splice(0, length).join(" "));
  }
  return tokens;
}

// The optimal string alignment distance: Levenshtein distance with transpositions of adjacent characters.
function computeEditDistance(a, b) {
  let secondPreviousRow;
  let previousRow = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const substitutionCost = a[i - 1] === b[j - 1] ? 0 : 1;
      row[j] = Math.min(previousRow[j] + 1, row[j - 1] + 1, previousRow[j - 1] + substitutionCost);
      const isTransposition = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      if (isTransposition) row[j] = Math.min(row[j], secondPreviousRow[j - 2] + 1);
    }
    secondPreviousRow = previousRow;
    previousRow = row;
  }
  return previousRow[b.length];
}

// Returns the first MAX_SUGGESTIONS of `normalizedWords` at the minimum edit distance from `text`.
function suggestSpellings(text, normalizedWords) {
  const query = normalizeKey(text);
  const maxDistance = Math.min(2, Math.floor(query.length / 3));
  const candidates = normalizedWords
    .filter((word) => mayBeWithinDistance(word, query, maxDistance))
    .map((word) => ({ word, distance: computeEditDistance(query, word) }))
    .filter(({ distance }) => distance <= maxDistance);
  const minDistance = Math.min(...candidates.map(({ distance }) => distance));
  const closest = candidates.filter(({ distance }) => distance === minDistance);
  return closest.slice(0, MAX_SUGGESTIONS).map(({ word }) => word);
}

// A fast prefilter for `computeEditDistance`: each character of `word` that is not in `query` needs an edit.
function mayBeWithinDistance(word, query, maxDistance) {
  if (Math.abs(word.length - query.length) > maxDistance) return false;
  let missingCount = 0;
  for (let i = 0; i < word.length && missingCount <= maxDistance; i++) {
    if (!query.includes(word[i])) missingCount++;
  }
  return missingCount <= maxDistance;
}

// Returns `text` from shortly before the first match of `query`, or else of the longest word of `query` that matches.
function makeExcerpt(text, query) {
  const escapeRegExp = (literal) => literal.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const findOffset = (literal) => text.search(new RegExp(`(?<![a-z])${escapeRegExp(literal)}`, "i"));
  const longWords = query.split(/\s+/).filter((word) => word.length > 3).sort((a, b) => b.length - a.length);
  const matchOffset = [query, ...longWords].map(findOffset).find((offset) => offset >= 0) ?? 0;
  const start = Math.min(matchOffset - EXCERPT_CONTEXT, text.length - EXCERPT_LENGTH);
  if (start < EXCERPT_CONTEXT) return text;
  return `…${text.slice(start).replace(/^\S{0,20} /, "")}`; // drops a partial first word
}
