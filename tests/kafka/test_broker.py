from streamgrad.kafka.broker import LocalBroker


def test_a_node_keeps_its_data_in_a_folder_of_any_name(tmp_path):
    folder = tmp_path / "données 数据"
    with LocalBroker(folder):
        assert (folder / "data" / "meta.properties").exists()
