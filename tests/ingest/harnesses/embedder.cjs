// A promptfoo provider of embeddings, which is down.
module.exports = class Embedder {
  id() {
    return 'embedder';
  }
  async callApi() {
    return { error: '503 Service Unavailable' };
  }
  async callEmbeddingApi() {
    return this.callApi();
  }
};
