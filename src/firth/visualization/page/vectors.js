// Key lookup and cosine similarity search, with the same rules as firth.Vectors.

// Lower ranks sort first.
const MATCH_RANK = { none: 0, exactKey: 1, keyPrefix: 2, phraseInText: 3, keySubstring: 4, allWordsInText: 5 };

function decodeBase64(base64) {
  const characters = atob(base64);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

function dot(a, b) {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

function normalizeInPlace(vector) {
  const norm = Math.sqrt(dot(vector, vector)) || 1;
  for (let i = 0; i < vector.length; i++) vector[i] /= norm;
  return vector;
}

const isNonzero = (vector) => vector.some(Boolean);

// The inverse of `encode_vectors` in embedding_map.py. Returns one unit vector per row.
function decodeVectors(base64, rowCount, dimensions, bits) {
  const bytes = decodeBase64(base64);
  const zeroPoint = 1 << (bits - 1);
  const mask = (1 << bits) - 1;
  const components = new Float32Array(rowCount * dimensions);
  let bitBuffer = 0;
  let bufferedBits = 0;
  let byteOffset = 0;
  for (let i = 0; i < components.length; i++) {
    while (bufferedBits < bits) {
      bitBuffer = (bitBuffer << 8) | bytes[byteOffset++];
      bufferedBits += 8;
    }
    bufferedBits -= bits;
    components[i] = ((bitBuffer >>> bufferedBits) & mask) - zeroPoint;
  }
  const getRow = (row) => components.subarray(row * dimensions, (row + 1) * dimensions);
  return Array.from({ length: rowCount }, (_, row) => normalizeInPlace(getRow(row)));
}

// The words, the documents or the search terms. `data` is written by explorer.py. Arrays have one element per row,
// unless their name starts with "cluster".
class VectorTable {
  #normalizedTitles;
  #normalizedTexts;
  #textVocabulary;

  constructor(data, dimensions) {
    this.keys = data.keys;
    this.normalizedKeys = data.keys.map(normalizeKey);
    this.rows = [...data.keys.keys()];
    this.vectors = decodeVectors(data.vectors, data.keys.length, dimensions, data.bits);

    // Words and documents:
    this.noun = data.noun; // "words", "items", "documents" or "tags"
    this.totalCount = data.total; // in the model, of which the page may hold a subset
    this.titles = data.titles; // optional
    this.x = data.x;
    this.y = data.y;
    this.clusters = data.clusters;
    this.clusterExemplars = data.typical; // rows of this table
    // Words only:
    this.counts = data.counts; // optional
    // Documents only:
    this.keysAreRowNumbers = data.numbered;
    this.texts = data.texts; // optional
    this.keywords = data.about; // rows of the word table
    this.clusterKeywords = data.topics; // rows of the word table
    // Search terms only:
    this.weights = data.weights;
  }

  // Each row's title and text. Like the next property, it is computed on first use, so that the page loads faster.
  get normalizedTexts() {
    const getText = (row) => `${this.titles?.[row] ?? ""} ${this.texts?.[row] ?? ""}`;
    this.#normalizedTexts ??= this.rows.map((row) => normalizeText(getText(row)));
    return this.#normalizedTexts;
  }

  get textVocabulary() {
    this.#textVocabulary ??= [...new Set(this.normalizedTexts.join(" ").split(" "))];
    return this.#textVocabulary;
  }

  // Returns the row whose key or unique title equals `query`, preferring an exact to a normalized match, or -1.
  findRow(query) {
    const normalized = normalizeKey(query);
    const exactRows = [query, query.trim(), normalized].map((variant) => this.keys.indexOf(variant));
    const keyRow = exactRows.find((row) => row >= 0) ?? this.normalizedKeys.indexOf(normalized);
    if (keyRow >= 0 || !this.titles || !normalized) return keyRow;
    this.#normalizedTitles ??= this.titles.map(normalizeKey);
    const titleRow = this.#normalizedTitles.indexOf(normalized);
    return titleRow === this.#normalizedTitles.lastIndexOf(normalized) ? titleRow : -1;
  }

  // Returns the rows whose key, title or text contains `query`, sorted by MATCH_RANK and then by `compareRows`.
  searchText(query, compareRows = (a, b) => a - b) {
    const queryKey = normalizeKey(query);
    const queryPhrase = normalizeText(query);
    const queryWords = query.split(/\s+/).map(normalizeText).filter(Boolean);
    const queryNumber = queryKey.match(/^(?:document|tag)_(\d+)$/)?.[1];
    const allowsPartialKey = !this.keysAreRowNumbers; // part of a row number is meaningless
    const texts = this.normalizedTexts;
    const ranks = this.normalizedKeys.map((key, row) => {
      if (key === queryKey || key === queryNumber) return MATCH_RANK.exactKey;
      if (allowsPartialKey && key.startsWith(queryKey)) return MATCH_RANK.keyPrefix;
      if (queryPhrase && texts[row].includes(queryPhrase)) return MATCH_RANK.phraseInText;
      if (allowsPartialKey) {
        if (key.includes(queryKey)) return MATCH_RANK.keySubstring;
        if (queryWords.length > 1 && normalizeText(key).includes(queryPhrase)) return MATCH_RANK.keySubstring;
      }
      const hasAllWords = queryWords.length && queryWords.every((word) => texts[row].includes(word));
      return hasAllWords ? MATCH_RANK.allWordsInText : MATCH_RANK.none;
    });
    const matchingRows = this.rows.filter((row) => ranks[row] !== MATCH_RANK.none);
    return matchingRows.sort((a, b) => ranks[a] - ranks[b] || compareRows(a, b));
  }

  // Returns the `count` highest cosines as { row, score } objects. Lower rows win ties.
  findNearest(queryVector, count, excludedRows = []) {
    const direction = normalizeInPlace(queryVector.slice());
    const results = [];
    if (!isNonzero(direction)) return results;
    this.vectors.forEach((vector, row) => {
      const score = dot(vector, direction);
      if (results.length === count && score <= results[count - 1].score) return;
      if (excludedRows.includes(row)) return;
      const insertionIndex = results.findLastIndex((result) => result.score >= score) + 1;
      results.splice(insertionIndex, 0, { row, score });
      if (results.length > count) results.pop();
    });
    return results;
  }

  // `rows` holds a, b and c in "a is to b as c is to ?".
  solveAnalogy(rows, count) {
    const [a, b, c] = rows.map((row) => this.vectors[row]);
    return this.findNearest(b.map((_, i) => b[i] - a[i] + c[i]), count, rows);
  }

  // Returns the normalized, weighted sum of the distinct `rows`.
  combineRows(rows) {
    const sum = new Float32Array(this.vectors[0].length);
    for (const row of new Set(rows)) {
      for (let i = 0; i < sum.length; i++) sum[i] += this.vectors[row][i] * this.weights[row];
    }
    return normalizeInPlace(sum);
  }
}
