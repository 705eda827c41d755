// A promptfoo provider, and grader, that goes wrong in the way that its prompt names.
module.exports = class Mishaps {
  id() {
    return 'mishaps';
  }
  async callApi(prompt) {
    if (prompt.includes('THROW')) throw new Error('no such model');
    if (prompt.includes('REFUSE')) return { error: '400 Bad Request' };
    if (prompt.includes('SLOW')) await new Promise((resolve) => setTimeout(resolve, 4000));
    if (prompt.includes('EMPTY')) return {};
    return { output: 'https://example.com/a.png', cached: prompt.includes('CACHED'), cost: 0.04 };
  }
};
