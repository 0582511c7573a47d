#include "log/secrets.h"

#include <gmock/gmock.h>

#include <random>

#include "base/text.h"

namespace gpuguard::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using Arguments = std::vector<std::string>;

std::string Recorded(Arguments arguments) {
  arguments.insert(arguments.begin(), "python");
  return log::RedactArguments(Join(arguments, std::string(1, '\0')) + '\0').substr(7);
}

TEST(Secrets, EachSpellingIsHiddenAndTheRestStays) {
  const std::pair<Arguments, std::string> cases[] = {
      {{"--token", "S3", "--lr", "3"}, "--token *** --lr 3"},
      {{"--api-key=S3", "a.py"}, "--api-key=*** a.py"},
      {{"--token", "-S3xyz"}, "--token ***"},
      {{"--password", "S3 and S3", "--v"}, "--password *** --v"},
      {{"--password=S3 S3"}, "--password=***"},
      {{"HF_TOKEN=S3", "+db.password=S3", "lr=3"}, "HF_TOKEN=*** +db.password=*** lr=3"},
      {{"PGPASSWORD=S3", "SECRET_KEY_BASE=S3"}, "PGPASSWORD=*** SECRET_KEY_BASE=***"},
      {{"-Dmy.clientSecret=S3", "--API_KEY_2", "S3"}, "-Dmy.clientSecret=*** --API_KEY_2 ***"},
      {{"--token-value", "S3", "GROUP_TOKEN_PROD=S3"}, "--token-value *** GROUP_TOKEN_PROD=***"},
      {{"--env=HF_TOKEN=S3"}, "--env=HF_TOKEN=***"},
      {{"--opts", "WANDB.API_KEY", "S3", "LR", "3"}, "--opts WANDB.API_KEY *** LR 3"},
      {{"-c", "HF_TOKEN=S3 run --key S3 --lr 3"}, "HF_TOKEN=*** run --key *** --lr 3"},
      {{"-c", "export A_SECRET='S3 S3'; run"}, "export A_SECRET='***'; run"},
      {{"-c", R"(run --token S3\ S3 -v)"}, "run --token *** -v"},
      {{"-c", "run --token \\\n  S3 -v"}, "run --token \\\n  *** -v"},
      {{"-c", R"(run '--token' 'S3'"'"'S3' -v)"}, "run '--token' '*** -v"},
      {{"-c", R"(env "PASSWORD=S3 S3" run)"}, R"(env "PASSWORD=***" run)"},
      {{"-c", "login(token = 'S3', n=3)"}, "login(token = '***', n=3)"},
      {{"-c", "os.environ['HF_TOKEN']='S3'; go()"}, "os.environ['HF_TOKEN']='***'; go()"},
      {{R"({"apiKey": "S3\"S3", "n": 3})"}, R"({"apiKey": "***", "n": 3})"},
      {{R"({"password":53,"n":3})"}, R"({"password":***,"n":3})"},
      {{R"({"auth": ["S3", {"a": "]S3"}], "n": 3})"}, R"({"auth": ***, "n": 3})"},
      {{"-c", R"(run "{\"token\": \"S3\"}")"}, R"(run "{\"token\": \"***\"}")"},
      {{R"(["--token", "S3", "-v"])"}, R"(["--token", "***", "-v"])"},
      {{"-H", "Authorization: Basic S3", "-v"}, "-H Authorization: *** -v"},
      {{"-c", R"(curl -H "X-Api-Key: S3" -v)"}, R"(curl -H "X-Api-Key: ***" -v)"},
      {{"--header=Cookie: a=S3; b=S3", "-v"}, "--header=Cookie: *** -v"},
      {{"--with", "Bearer S3"}, "--with Bearer ***"},
      {{"--db=postgres://me:S3@S3/S3@host:5/db"}, "--db=postgres://me:***@host:5/db"},
      {{"redis://:S3@host", "https://S3@host/a"}, "redis://:***@host https://***@host/a"},
      {{"https://host/a?n=3&sig=S3&v=1"}, "https://host/a?n=3&sig=***&v=1"},
      {{"me:S3@tcp(host)/db", "-u", "me:S3"}, "me:***@tcp(host)/db -u me:***"},
      {{"-c", "wandb login S3 && run"}, "wandb login *** && run"},
      {{"-c", "wandb login --relogin S3"}, "wandb login --relogin ***"},
      {{"--api-keys", "S3", "S3", "--lr", "3"}, "--api-keys *** --lr 3"},
      {{"--dbpass", "S3", "SSHPASS=S3", "--rootpw=S3"}, "--dbpass *** SSHPASS=*** --rootpw=***"},
      {{"--token_hf", "S3", "--token-v2", "S3"}, "--token_hf *** --token-v2 ***"},
      {{"redis://S3@host", "postgres://me:12/S3@host"}, "redis://***@host postgres://me:***@host"},
      {{"-c", R"(login(token= "S3"))"}, R"(login(token= "***"))"},
      {{"-c", R"(setdefault("HF_TOKEN", "S3"))"}, R"(setdefault("HF_TOKEN", "***"))"},
      {{R"({"name":"HF_TOKEN","value":"S3"})"}, R"({"name":"HF_TOKEN","value":"***"})"},
      {{"--header", "X-Api-Key", "S3", "--set", "password", "S3"},
       "--header X-Api-Key *** --set password ***"},
      {{"https://hooks.slack.com/services/T/B/S3"}, "https://hooks.slack.com/***"},
      {{"hf_" + std::string(30, 'S') + '3'}, "***"},
  };
  for (const auto& [arguments, shown] : cases) {
    const std::string recorded = Recorded(arguments);
    EXPECT_EQ(recorded, (arguments[0] == "-c" ? "-c " : "") + shown);
    EXPECT_THAT(log::RedactCommand(recorded), Not(HasSubstr("S3")));
  }
}

TEST(Secrets, WhatOnlyLooksAlikeStays) {
  for (const std::string command :
       {"--max-tokens 5 --tokenizer gpt2 --max_new_tokens=5 --eos-token </s> --token-budget 3",
        "--token-file /run/token --secret-name db --num-key-value-heads 8 --sort-key loss",
        "--use-auth-token --lr 3 --no-auth a.py --auth=False --author me --passes 3 --monkey 2",
        "--bypass cache --lowpass 3",
        "get_token.py data --config secret.yaml more hf_model_name_with_many_words",
        "-u train.py --user 1000:1000 image:tag@sha256:ab tcp://host:29500 ssh://git@host/a",
        "https://host:8080/a@b http://[::1]:80/@a s3://bucket/a:b model@main -p 8080"}) {
    EXPECT_EQ(Recorded(Words(command, " ")), command);
    EXPECT_EQ(log::RedactCommand(command), command);
  }
}

TEST(Secrets, ALineFromTheFirstReleaseHasLostItsQuotes) {
  EXPECT_EQ(log::RedactCommand("a --password one two --lr 3 HF_TOKEN=x b"),
            "a --password *** --lr 3 HF_TOKEN=*** b");
  EXPECT_EQ(log::RedactCommand("a -H Authorization: Basic x -v"), "a -H Authorization: *** -v");
  EXPECT_EQ(log::RedactCommand("a --password *** b"), "a --password *** b");
}

TEST(Secrets, TheCutLeavesNoHalfOfOne) {
  for (size_t padding = 980; padding < 1030; ++padding) {
    const std::string url = std::string(padding, 'a') + " https://me:QQQQQQQQ@host";
    EXPECT_THAT(Recorded(Words(url, " ")), Not(HasSubstr("Q")));
    EXPECT_THAT(log::RedactCommand(url.substr(0, log::kLongestCommand)), Not(HasSubstr("Q")));
  }
}

TEST(Secrets, InSourceOnlyLiteralsAreHidden) {
  EXPECT_EQ(log::RedactSource(R"(load(name, token="abc", n=3))"),
            R"(load(name, token="***", n=3))");
  EXPECT_EQ(log::RedactSource("get('https://me:abc@host')"), "get('https://me:***@host')");
  for (const char* code :
       {R"(f("host=h password=S3"))", R"(run("a --token S3"))", R"(get(url, auth=("me", "S3")))",
        R"(f(token=env.get("HF_TOKEN", "S3")))", R"(password = "S3"; f())",
        R"(f(api_key=os.getenv("K") or "S3"))", R"(add(("Authorization", "Basic S3")))",
        "f('#')  # token=S3", "f()  # it's --password S3"}) {
    EXPECT_THAT(log::RedactSource(code), Not(HasSubstr("S3")));
  }
  for (const char* code : {"token = sample(logits)", "key = self.key(x[a:b]) @ q", "if key == 'a'",
                           "key = f'layer{next(count)}'"}) {
    EXPECT_EQ(log::RedactSource(code), code);
  }
}

TEST(Secrets, AnyTextIsSafeToRedact) {
  const Arguments pieces = {"token",
                            "--pass",
                            "=",
                            ":",
                            "://",
                            "@",
                            "\"",
                            "'",
                            "\\",
                            " ",
                            "[",
                            "]",
                            "a",
                            "-u",
                            "?",
                            ",",
                            "Bearer",
                            "\n",
                            std::string(1, '\0')};
  std::mt19937 random(1);
  for (int round = 0; round < 20'000; ++round) {
    std::string text;
    for (size_t count = random() % 12; count > 0; --count) text += pieces[random() % pieces.size()];
    const std::string line = text + std::string("\0run\0--token=S3", 15);
    ASSERT_THAT(log::RedactArguments(line), Not(HasSubstr("S3"))) << Printable(text);
    ASSERT_LE(log::RedactCommand(text).size(), 3 * text.size());
    ASSERT_LE(log::RedactSource(text).size(), 3 * text.size());
  }
}

}  // namespace
}  // namespace gpuguard::test
