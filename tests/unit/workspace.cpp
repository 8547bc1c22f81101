// Users keep workspaces across upgrades, so the text of each released format must go on loading.
#include "support/catch.hpp"
#include "workspace/format.hpp"

using namespace sandlock::workspace;

TEST_CASE("a workspace of format 1 loads whole", "[workspace]") {
  const Record record = decode_record(
      R"({"version": 1, "folder": "/p", "folder_inode": 2, "layer": "/s/sandlock-layer-x",
          "started": [3, 4], "guards": ["/p/.env*"], "aliases": ["/p"]})");
  CHECK(record.folder == "/p");
  CHECK(record.folder_inode == 2);
  CHECK(record.layer.upper() == "/s/sandlock-layer-x/upper");
  CHECK(record.layer.started == Time(3, 4));
  CHECK(record.guards.at(0).patterns == std::vector<std::string>{"/p/.env*"});
  CHECK(record.guards.at(0).aliases == std::vector<std::string>{"/p"});

  const Plan plan = decode_plan(
      R"({"version": 1, "withheld": [".env"], "stranded": ["notes"], "steps": [
          [{"hex": "ff"}, [16877, 1, 2, 3, 4, 5, [6, 0], [7, 0], [8, 0]], null,
           true, false, ["user.a=b"]]]})");
  CHECK(plan.withheld == std::vector<std::string>{".env"});
  CHECK(plan.stranded == std::vector<std::string>{"notes"});
  const Step& step = plan.steps.at(0);
  CHECK(step.path == "\xff");
  CHECK((step.changed && !step.contested && !step.after));
  CHECK(step.attributes == std::vector<std::string>{"user.a=b"});
  const Node& node = step.before.value();
  CHECK((node.is_folder() && node.uid == 1 && node.gid == 2 && node.inode == 3));
  CHECK((node.links == 4 && node.size == 5));
  CHECK((node.atime.first == 6 && node.mtime.first == 7 && node.ctime.first == 8));
}
