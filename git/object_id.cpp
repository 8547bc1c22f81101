// SHA-1 and SHA-256, by FIPS 180-4 and in its names.
#include "git/object_id.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "base/text.hpp"

namespace sandlock::git {
namespace {

using Word = std::uint32_t;
using Schedule = std::array<Word, 80>;  // a block is its first 16 words
using Hash = std::vector<Word>;

constexpr size_t kBlock = 64;

// The first 32 bits of the fractions of the square or cube roots of the first primes.
Hash roots_of_primes(size_t count, int degree) {
  Hash fractions;
  for (int number = 2; fractions.size() < count; ++number) {
    int divisor = 2;
    while (number % divisor != 0) ++divisor;
    if (divisor != number) continue;
    const double root = degree == 2 ? std::sqrt(number) : std::cbrt(number);
    fractions.push_back(static_cast<Word>(std::ldexp(root - std::floor(root), 32)));
  }
  return fractions;
}

Word choose(Word x, Word y, Word z) {
  return (x & y) ^ (~x & z);
}
Word majority(Word x, Word y, Word z) {
  return (x & y) ^ (x & z) ^ (y & z);
}

Hash sha1_rounds(const Hash& hash, Schedule& w) {
  constexpr std::array<Word, 4> k{0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6};
  std::array<Word, 5> v{};
  std::ranges::copy(hash, v.begin());
  for (size_t t = 0; t < 80; ++t) {
    if (t >= 16) w[t] = std::rotl(w[t - 3] ^ w[t - 8] ^ w[t - 14] ^ w[t - 16], 1);
    const auto [a, b, c, d, e] = v;
    const std::array f{choose(b, c, d), b ^ c ^ d, majority(b, c, d), b ^ c ^ d};
    v = {std::rotl(a, 5) + f[t / 20] + e + k[t / 20] + w[t], a, std::rotl(b, 30), c, d};
  }
  return {v.begin(), v.end()};
}

Hash sha256_rounds(const Hash& hash, Schedule& w) {
  using std::rotr;
  static const Hash k = roots_of_primes(64, 3);
  std::array<Word, 8> v{};
  std::ranges::copy(hash, v.begin());
  for (size_t t = 0; t < 64; ++t) {
    if (t >= 16) {
      const Word sigma0 = rotr(w[t - 15], 7) ^ rotr(w[t - 15], 18) ^ (w[t - 15] >> 3U);
      const Word sigma1 = rotr(w[t - 2], 17) ^ rotr(w[t - 2], 19) ^ (w[t - 2] >> 10U);
      w[t] = sigma1 + w[t - 7] + sigma0 + w[t - 16];
    }
    const auto [a, b, c, d, e, f, g, h] = v;
    const Word t1 = h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + choose(e, f, g) + k[t] + w[t];
    const Word t2 = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + majority(a, b, c);
    v = {t1 + t2, a, b, c, d + t1, e, f, g};
  }
  return {v.begin(), v.end()};
}

void append_big_endian(std::string& bytes, std::uint64_t number, size_t size) {
  while (size-- > 0) bytes += static_cast<char>(number >> (8 * size));
}

}  // namespace

std::string blob_id(std::string_view content, size_t size) {
  std::string message = cat("blob ", content.size(), '\0', content);
  const std::uint64_t bits = message.size() * 8;
  message += '\x80';
  while ((message.size() + sizeof bits) % kBlock != 0) message += '\0';
  append_big_endian(message, bits, sizeof bits);

  const bool sha1 = size == kSha1Size;
  Hash hash = sha1 ? Hash{0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}
                   : roots_of_primes(8, 2);
  for (size_t start = 0; start < message.size(); start += kBlock) {
    Schedule w{};
    for (size_t at = 0; at < kBlock; ++at) {
      w[at / 4] = w[at / 4] << 8U | static_cast<unsigned char>(message[start + at]);
    }
    const Hash mixed = sha1 ? sha1_rounds(hash, w) : sha256_rounds(hash, w);
    for (size_t at = 0; at < hash.size(); ++at) hash[at] += mixed[at];
  }
  std::string id;
  for (const Word word : hash) append_big_endian(id, word, sizeof word);
  return id;
}

}  // namespace sandlock::git
