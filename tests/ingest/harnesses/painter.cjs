// A promptfoo provider that calls nothing. The new version cannot spell, and one of its calls fails.
module.exports = class Painter {
  constructor({ config }) {
    this.version = config.version;
  }
  id() {
    return `painter-${this.version}`;
  }
  async callApi(prompt) {
    if (this.version === 2 && prompt.includes('kettle')) return { error: 'API error: 503 Service Unavailable' };
    const name = prompt.replace(/\W+/g, '-');
    const flaw = this.version === 2 && prompt.includes('sign') ? '-misspelt' : '';
    return { output: `![image](https://example.com/${this.version}/${name}${flaw}.png)`, cost: 0.02 * this.version };
  }
};
